package example;

import ca.uhn.fhir.context.FhirContext;
import ca.uhn.fhir.context.support.DefaultProfileValidationSupport;
import ca.uhn.fhir.rest.client.api.IClientInterceptor;
import ca.uhn.fhir.rest.client.api.IHttpRequest;
import ca.uhn.fhir.rest.client.api.IHttpResponse;
import ca.uhn.fhir.validation.FhirValidator;
import ca.uhn.fhir.validation.ResultSeverityEnum;
import ca.uhn.fhir.validation.SingleValidationMessage;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.hl7.fhir.common.hapi.validation.support.CommonCodeSystemsTerminologyService;
import org.hl7.fhir.common.hapi.validation.support.InMemoryTerminologyServerValidationSupport;
import org.hl7.fhir.common.hapi.validation.support.ValidationSupportChain;
import org.hl7.fhir.common.hapi.validation.validator.FhirInstanceValidator;
import org.hl7.fhir.r5.utils.validation.constants.BestPracticeWarningLevel;

/**
 * Checks the text of every answer with HAPI's validator, against the definitions of FHIR R4 in HAPI's own jars. It
 * uses no terminology server and no network. Warnings count as errors, except those about code
 * systems that it does not have. A record system does not need this class.
 */
final class AnswerValidator implements IClientInterceptor {
  private final FhirValidator validator;
  private final List<String> errors = new ArrayList<>();
  private int answers;

  AnswerValidator(FhirContext context) {
    ValidationSupportChain definitions =
        new ValidationSupportChain(
            new DefaultProfileValidationSupport(context),
            new CommonCodeSystemsTerminologyService(context),
            new InMemoryTerminologyServerValidationSupport(context));
    FhirInstanceValidator module = new FhirInstanceValidator(definitions);
    // These recommend a narrative in every resource, and a performer for every observation.
    module.setBestPracticeWarningLevel(BestPracticeWarningLevel.Ignore);
    validator = context.newValidator().registerValidatorModule(module);
  }

  @Override
  public void interceptRequest(IHttpRequest request) {}

  @Override
  public void interceptResponse(IHttpResponse response) throws IOException {
    response.bufferEntity();
    InputStream body = response.readEntity();
    String text = body == null ? "" : new String(body.readAllBytes(), StandardCharsets.UTF_8);
    if (text.isEmpty()) {
      return;
    }
    answers++;
    for (SingleValidationMessage message : validator.validateWithResult(text).getMessages()) {
      boolean needsTerminology = message.getMessage().startsWith("CodeSystem is unknown");
      if (message.getSeverity() != ResultSeverityEnum.INFORMATION && !needsTerminology) {
        errors.add(message.getSeverity() + " " + message.getLocationString() + ": " + message.getMessage());
      }
    }
  }

  int answers() {
    return answers;
  }

  List<String> errors() {
    return errors;
  }
}
